# The cells of the larger tables that show whether the methods rank as published.
title: The two papers' main claims
common: []
rows:
  - CIFAR-10 + CIFAR-100, 40%: [recipes/cifar10.yaml, --data.noise=CIFAR100Images, --data.noise.rate=0.4]
    CIFAR-10 + Gaussian, 60%: [recipes/cifar10.yaml, --data.noise=Gaussian, --data.noise.rate=0.6]
    CIFAR-10, 50% symmetric: [recipes/cifar10.yaml, --data.val_fraction=0, --data.noise=Symmetric, --data.noise.rate=0.5]
    CIFAR-100, 50% symmetric: [recipes/cifar100.yaml, --data.val_fraction=0, --data.noise=Symmetric, --data.noise.rate=0.5]
columns:
  MentorNet: [methods/mentornet.yaml]
  MInsCorr: [methods/m_inscorr.yaml]
  CrossEntropy: [methods/cross_entropy.yaml]
  CoTeaching: [methods/coteaching.yaml, recipes/beta1_switch.yaml]
  JoCoR: [methods/jocor.yaml, recipes/beta1_switch.yaml, --model.agreement_weight=0.9]
  GRIP: [methods/grip.yaml]
  GRIP with crop and flip: [methods/grip.yaml, --data.crop=true, --data.flip=true]
  CrossEntropy with crop and flip: [methods/cross_entropy.yaml, --data.crop=true, --data.flip=true]
only:
  CIFAR-10 + CIFAR-100, 40%: [MentorNet, MInsCorr]
  CIFAR-10 + Gaussian, 60%: [MentorNet, MInsCorr]
  CIFAR-10, 50% symmetric: [CrossEntropy, CoTeaching, JoCoR, GRIP, GRIP with crop and flip, CrossEntropy with crop and flip]
  CIFAR-100, 50% symmetric: [CrossEntropy, GRIP, GRIP with crop and flip]
