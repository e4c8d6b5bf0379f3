title: InsCorr on WebVision-mini, scored on ILSVRC12
common: [recipes/webvision.yaml]
metric: test_ilsvrc12_accuracy
rows:
  - WebVision-mini: []
columns:
  Forward: [--model=Forward]
  Joint: [--model=Joint]
  SIGUA: [methods/sigua.yaml]
  Mix: [methods/mix.yaml]
  MentorNet: [methods/mentornet.yaml]
  MInsCorr: [methods/m_inscorr.yaml]
  S2E: [methods/s2e.yaml]
  SInsCorr: [methods/s_inscorr.yaml]
