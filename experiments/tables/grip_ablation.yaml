title: GRIP's components, and the alternatives that its paper compares
common: [recipes/webfg.yaml, web/grip_bird.yaml]
last_epochs: 1
rows:
  - Web-bird, ResNet-18: [--model.network.name=resnet18.tv_in1k]
columns:
  CrossEntropy: [--model=CrossEntropy]
  + soft labels: [--model.select=false, --model.momentum=0, --model.entropy_weight=0]
  + entropy: [--model.select=false, --model.momentum=0]
  + moving average: [--model.select=false]
  + selection, no entropy on discards: [--model.relabel=false, --model.entropy_on_discarded=false]
  + selection: [--model.relabel=false]
  + relabelling: []
  Label smoothing: [--model=LabelSmoothing]
  Label smoothing and entropy: [--model.select=false, --model.label_smoothing=0.1, --model.soft_weight=1]
  Entropy alone: [--model.select=false, --model.soft_weight=0]
  Selection per batch by loss: [--model.relabel=false, --model.per_batch=true, --model.criterion=loss]
  Selection per batch by JS: [--model.relabel=false, --model.per_batch=true]
