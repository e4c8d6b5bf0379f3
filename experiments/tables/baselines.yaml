# Every method with its defaults, on 5,000 CIFAR-10 images. Without augmentation, CrossEntropy memorises the noise.
title: Every method with a small network
common:
  - --data=CIFAR10
  - --data.max_per_class=500
  - --data.crop=false
  - --data.flip=false
  - --trainer.max_epochs=24
  - --model.network=experiments.networks.SmallNet
last_epochs: 1
further: [detection_auroc]
shares_work: false
rows:
  - Flips: [noise/symmetric_50.yaml]
    Open set: [noise/cifar100_40.yaml]
    Both: [noise/mixed.yaml]
    # JoSRC needs two views.
    Both, augmented: [noise/mixed.yaml, --data.crop=true, --data.flip=true]
columns:
  CrossEntropy: [--model=CrossEntropy]
  AGCE: [--model=AGCE]
  CMWNet: [--model=CMWNet]
  CoLDL: [--model=CoLDL]
  CoTeaching: [--model=CoTeaching]
  CoTeachingPlus: [--model=CoTeachingPlus]
  Decoupling: [--model=Decoupling]
  DivideMix: [--model=DivideMix]
  ELR: [--model=ELR]
  Forward: [--model=Forward]
  GCE: [--model=GCE]
  GRIP: [--model=GRIP]
  JoCoR: [--model=JoCoR]
  JoSRC: [--model=JoSRC]
  Joint: [--model=Joint]
  LabelSmoothing: [--model=LabelSmoothing]
  MInsCorr: [--model=MInsCorr]
  MentorNet: [--model=MentorNet]
  Mix: [--model=Mix]
  NCERCE: [--model=NCERCE]
  OLS: [--model=OLS]
  PLC: [--model=PLC]
  PeerLearning: [--model=PeerLearning]
  S2E: [--model=S2E]
  SCE: [--model=SCE]
  SELC: [--model=SELC]
  SELFIE: [--model=SELFIE]
  SIGUA: [--model=SIGUA]
  SInsCorr: [--model=SInsCorr]
  SelfAdaptive: [--model=SelfAdaptive]
  SubCenter: [--model=SubCenter]
  Triage: [--model=Triage]
  CoTeaching with CorrectionSwitch: [--model=CoTeaching, --trainer.callbacks+=CorrectionSwitch]
only:
  Flips: [CrossEntropy, AGCE, CMWNet, CoTeaching, CoTeachingPlus, Decoupling, DivideMix, ELR, Forward, GCE, GRIP, JoCoR,
    Joint, LabelSmoothing, MentorNet, NCERCE, OLS, PLC, S2E, SCE, SELC, SELFIE, SIGUA, SelfAdaptive, Triage]
  Open set: [CrossEntropy, MentorNet, S2E, Mix, MInsCorr, SInsCorr, CoTeaching with CorrectionSwitch]
  Both: [CrossEntropy, CoLDL, PeerLearning, SubCenter]
  Both, augmented: [CrossEntropy, JoSRC]
