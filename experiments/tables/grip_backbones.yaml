title: GRIP on three backbones
common: [recipes/webfg.yaml, web/grip_bird.yaml]
last_epochs: 1
rows:
  - Web-bird, VGG-16: [--model.network.name=vgg16.tv_in1k]
    Web-bird, ResNet-18: [--model.network.name=resnet18.tv_in1k]
    Web-bird, ResNet-50: []
columns:
  CrossEntropy: [--model=CrossEntropy]
  GRIP: []
