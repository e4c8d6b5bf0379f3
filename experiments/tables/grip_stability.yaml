# Whether GRIP holds with few or many classes and images, under both recipes. The networks are narrow, to suit a CPU.
title: GRIP's published and default settings, with crops and flips
common: [--trainer.max_epochs=20]
last_epochs: 1
rows:
  # With two classes, labels of which half are flipped say nothing.
  - 2 classes, 5,000 images: [--data=experiments.development.AnimalsAndVehicles, --data.max_per_class=2500, noise/symmetric_30.yaml, --trainer.max_epochs=40]
    10 classes, 5,000 images: [--data=CIFAR10, --data.max_per_class=500, noise/symmetric_50.yaml, --trainer.max_epochs=40]
    100 classes, 5,000 images: [--data=CIFAR100, --data.max_per_class=50, noise/symmetric_50.yaml, --trainer.max_epochs=40]
    2 classes, 50,000 images: [--data=experiments.development.AnimalsAndVehicles, noise/symmetric_30.yaml]
    10 classes, 50,000 images: [--data=CIFAR10, noise/symmetric_50.yaml]
    100 classes, 50,000 images: [--data=CIFAR100, noise/symmetric_50.yaml]
  - CNN7: [--data.val_fraction=0, --model.network=CNN7, --model.network.width=0.25]
    FastCNN: [--data.val_fraction=0, --model.network=FastCNN, --model.network.width=0.5]
columns:
  CrossEntropy: [methods/cross_entropy.yaml]
  GRIP, published: [methods/grip.yaml]
  GRIP, defaults: [--model=GRIP]
