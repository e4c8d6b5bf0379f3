title: GRIP on CIFAR with flipped labels
common: []
rows:
  - CIFAR-10: [recipes/cifar10.yaml, --data.val_fraction=0]
    CIFAR-100: [recipes/cifar100.yaml, --data.val_fraction=0]
  - 20% symmetric: [--data.noise=Symmetric, --data.noise.rate=0.2]
    50% symmetric: [--data.noise=Symmetric, --data.noise.rate=0.5]
    40% asymmetric: [--data.noise=Asymmetric, --data.noise.rate=0.4]
columns:
  CrossEntropy: [methods/cross_entropy.yaml]
  Decoupling: [--model=Decoupling, recipes/beta1_switch.yaml]
  CoTeaching: [methods/coteaching.yaml, recipes/beta1_switch.yaml]
  CoTeachingPlus: [methods/coteaching_plus.yaml, recipes/beta1_switch.yaml]
  JoCoR: [methods/jocor.yaml, recipes/beta1_switch.yaml]
  SELC: [--model=SELC]
  GRIP: [methods/grip.yaml]
  # The paper does not say whether it augments.
  GRIP with crop and flip: [methods/grip.yaml, --data.crop=true, --data.flip=true]
cells:
  "CIFAR-10,":
    JoCoR: [--model.agreement_weight=0.9]
  "CIFAR-100,":
    CoTeachingPlus: [--model.warm_up_epochs=5]
    JoCoR: [--lr_scheduler.hold=0.5]
  # JoCoR's code drops half of the asymmetric rate, even here, where every class flips.
  CIFAR-100, 40% asymmetric:
    CoTeaching: [--model.noise_rate=0.2]
    CoTeachingPlus: [--model.noise_rate=0.2]
    JoCoR: [--model.noise_rate=0.2]
