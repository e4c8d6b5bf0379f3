# FastCNN and its short recipe, on every training image.
trainer:
  max_epochs: 16
data:
  class_path: CIFAR10
  init_args:
    val_fraction: 0
model:
  class_path: Triage
  init_args:
    network: FastCNN
