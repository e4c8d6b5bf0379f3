title: GRIP's sensitivity to m
common: [recipes/webfg.yaml, web/grip_bird.yaml]
last_epochs: 1
x_axis: m (momentum)
rows:
  - Web-bird, ResNet-18: [--model.network.name=resnet18.tv_in1k]
columns:
  "0": [--model.momentum=0]
  "0.1": [--model.momentum=0.1]
  "0.3": [--model.momentum=0.3]
  "0.5": [--model.momentum=0.5]
  "0.7": [--model.momentum=0.7]
  "0.9": [--model.momentum=0.9]
