title: GRIP's sensitivity to t_m
common: [recipes/webfg.yaml, web/grip_bird.yaml]
last_epochs: 1
x_axis: t_m (warm_up_epochs)
rows:
  - Web-bird, ResNet-18: [--model.network.name=resnet18.tv_in1k]
columns:
  "1": [--model.warm_up_epochs=1]
  "3": [--model.warm_up_epochs=3]
  "5": [--model.warm_up_epochs=5]
  "10": [--model.warm_up_epochs=10]
  "15": [--model.warm_up_epochs=15]
