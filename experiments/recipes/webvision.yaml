# InsCorr on WebVision-mini. The paper gives the network, batch, learning rate and epochs. The transforms, momentum and
# weight decay are DivideMix's; the decay at epoch 50 and the noise rate are our choices.
trainer:
  max_epochs: 100
data:
  class_path: WebVisionMini
  init_args:
    batch_size: 128
model:
  class_path: MInsCorr
  init_args:
    noise_rate: 0.2
    ramp_epochs: 10
    network: inception_resnet_v2
    pretrained: false
optimizer:
  class_path: SGD
  init_args: {lr: 0.1, momentum: 0.9, weight_decay: 0.0005}
lr_scheduler:
  class_path: lnoise.StepDecay
