# The paper gives no settings for its baselines, so they have their defaults, and the audit's noise rate.
# Its figures are those of the best test epoch; ours are the final model's.
title: GRIP on WebFG-496
common: [recipes/webfg.yaml]
last_epochs: 1
rows:
  - Web-bird: [--data.subset=bird]
    Web-aircraft: [--data.subset=aircraft]
    Web-car: [--data.subset=car]
columns:
  CrossEntropy: [--model=CrossEntropy]
  Decoupling: [--model=Decoupling]
  CoTeaching: [--model=CoTeaching, --model.noise_rate=auto]
  CoTeachingPlus: [--model=CoTeachingPlus, --model.noise_rate=auto]
  SubCenter: [--model=SubCenter]
  SelfAdaptive: [--model=SelfAdaptive]
  JoCoR: [--model=JoCoR, --model.noise_rate=auto]
  DivideMix: [--model=DivideMix]
  PLC: [--model=PLC]
  OLS: [--model=OLS]
  JoSRC: [--model=JoSRC]
  PeerLearning: [--model=PeerLearning, --model.noise_rate=auto]
  SELC: [--model=SELC]
  CoLDL: [--model=CoLDL]
  AGCE: [--model=AGCE]
  CMWNet: [--model=CMWNet]
  GRIP: []
cells:
  bird: {GRIP: [web/grip_bird.yaml]}
  aircraft: {GRIP: [web/grip_aircraft.yaml]}
  car: {GRIP: [web/grip_car.yaml]}
