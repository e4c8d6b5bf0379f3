# GRIP's protocol for WebFG-496: ResNet-50 from torchvision's original ImageNet weights, at 448 pixels.
trainer:
  max_epochs: 100
data:
  class_path: WebFG496
  init_args:
    batch_size: 32
    val_fraction: 0
model:
  class_path: GRIP
  init_args:
    pretrained: true
    network:
      class_path: lnoise.Backbone
      init_args: {name: resnet50.tv_in1k, kaiming_head: true}
optimizer:
  class_path: SGD
  init_args: {lr: 0.01, momentum: 0.9, weight_decay: 0.00001}
lr_scheduler:
  class_path: lnoise.WarmCosine
