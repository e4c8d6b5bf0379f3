title: GRIP's sensitivity to alpha
common: [recipes/webfg.yaml, web/grip_bird.yaml, --model.relabel=false]
last_epochs: 1
x_axis: alpha (deviations)
rows:
  - Web-bird, ResNet-18: [--model.network.name=resnet18.tv_in1k]
columns:
  "0": [--model.deviations=0]
  "0.25": [--model.deviations=0.25]
  "0.5": [--model.deviations=0.5]
  "0.75": [--model.deviations=0.75]
  "1": [--model.deviations=1]
