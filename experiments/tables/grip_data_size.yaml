title: GRIP on Web-bird with fewer images
common: [recipes/webfg.yaml, web/grip_bird.yaml, --model.network.name=resnet18.tv_in1k]
last_epochs: 1
x_axis: images per class
rows:
  - CrossEntropy: [--model=CrossEntropy]
    Group regularisation alone: [--model.select=false]
    GRIP: []
columns:
  "10": [--data.max_per_class=10]
  "20": [--data.max_per_class=20]
  "30": [--data.max_per_class=30]
  "40": [--data.max_per_class=40]
  "50": [--data.max_per_class=50]
  "60": [--data.max_per_class=60]
  "70": [--data.max_per_class=70]
  "80": [--data.max_per_class=80]
  "90": [--data.max_per_class=90]
