title: GRIP's sensitivity to gamma
common: [recipes/webfg.yaml, web/grip_bird.yaml]
last_epochs: 1
x_axis: gamma (entropy_weight)
rows:
  - Web-bird, ResNet-18: [--model.network.name=resnet18.tv_in1k]
columns:
  "0": [--model.entropy_weight=0]
  "0.2": [--model.entropy_weight=0.2]
  "0.4": [--model.entropy_weight=0.4]
  "0.5": [--model.entropy_weight=0.5]
  "0.6": [--model.entropy_weight=0.6]
  "0.8": [--model.entropy_weight=0.8]
  "1": [--model.entropy_weight=1]
