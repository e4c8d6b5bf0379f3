# GRIP's CIFAR-100 protocol: the 7-layer CNN, Adam, linear decay from epoch 80, and no augmentation.
trainer:
  max_epochs: 200
data:
  class_path: CIFAR100
  init_args:
    batch_size: 128
    crop: false
    flip: false
