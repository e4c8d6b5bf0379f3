title: InsCorr's ablation of lambda, on Mix
common: [recipes/cifar10.yaml, methods/mix.yaml]
x_axis: lambda, the weight of the discarded images
rows:
  - CIFAR-10 + SVHN: [--data.noise=SVHNImages]
    CIFAR-10 + CIFAR-100: [--data.noise=CIFAR100Images]
    CIFAR-10 + ImageNet32: [--data.noise=ImageNet32Images]
    CIFAR-10 + Corruption: [--data.noise=Corruption]
    CIFAR-10 + Resolution: [--data.noise=Resolution]
    CIFAR-10 + Fog: [--data.noise=Fog]
  - 20%: [--data.noise.rate=0.2]
    40%: [--data.noise.rate=0.4]
    60%: [--data.noise.rate=0.6]
    80%: [--data.noise.rate=0.8]
columns:
  "0.05": [--model.discard_weight=0.05]
  "0.10": [--model.discard_weight=0.1]
  "0.15": [--model.discard_weight=0.15]
  "0.20": [--model.discard_weight=0.2]
  "0.25": [--model.discard_weight=0.25]
  "0.30": [--model.discard_weight=0.3]
