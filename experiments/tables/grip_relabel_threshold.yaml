title: GRIP's sensitivity to tau
common: [recipes/webfg.yaml, web/grip_bird.yaml]
last_epochs: 1
x_axis: tau (relabel_threshold)
rows:
  - Web-bird, ResNet-18: [--model.network.name=resnet18.tv_in1k]
columns:
  "0.03": [--model.relabel_threshold=0.03]
  "0.04": [--model.relabel_threshold=0.04]
  "0.05": [--model.relabel_threshold=0.05]
  "0.06": [--model.relabel_threshold=0.06]
  "0.07": [--model.relabel_threshold=0.07]
