title: GRIP's sensitivity to w
common: [recipes/webfg.yaml, web/grip_bird.yaml]
last_epochs: 1
x_axis: w (soft_weight)
rows:
  - Web-bird, ResNet-18: [--model.network.name=resnet18.tv_in1k]
columns:
  "0": [--model.soft_weight=0]
  "0.1": [--model.soft_weight=0.1]
  "0.2": [--model.soft_weight=0.2]
  "0.3": [--model.soft_weight=0.3]
  "0.4": [--model.soft_weight=0.4]
  "0.5": [--model.soft_weight=0.5]
  "0.6": [--model.soft_weight=0.6]
  "0.7": [--model.soft_weight=0.7]
  "0.8": [--model.soft_weight=0.8]
  "0.9": [--model.soft_weight=0.9]
