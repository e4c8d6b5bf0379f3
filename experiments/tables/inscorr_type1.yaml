title: InsCorr on open-set noise, Type I
common: [recipes/cifar10.yaml]
rows:
  - CIFAR-10 + SVHN: [--data.noise=SVHNImages]
    CIFAR-10 + CIFAR-100: [--data.noise=CIFAR100Images]
    CIFAR-10 + ImageNet32: [--data.noise=ImageNet32Images]
  - 20%: [--data.noise.rate=0.2]
    40%: [--data.noise.rate=0.4]
    60%: [--data.noise.rate=0.6]
    80%: [--data.noise.rate=0.8]
columns:
  Forward: [--model=Forward]
  Joint: [--model=Joint]
  SIGUA: [methods/sigua.yaml, recipes/beta1_switch.yaml]
  Mix: [methods/mix.yaml]
  MentorNet: [methods/mentornet.yaml]
  MInsCorr: [methods/m_inscorr.yaml]
  S2E: [methods/s2e.yaml]
  SInsCorr: [methods/s_inscorr.yaml]
