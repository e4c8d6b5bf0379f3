title: Triage's parts, scored on the development slice
common: [recipes/short.yaml, --data=experiments.development.DevelopmentCIFAR10]
last_epochs: 1
further: [estimated_noise_rate, realised_noise_rate, detection_f1]
rows:
  - 20% CIFAR-100 images and 40% symmetric: [noise/mixed.yaml]
columns:
  Triage: []
  CrossEntropy: [--model=CrossEntropy]
  MentorNet: [--model=MentorNet]
  GRIP: [--model=GRIP]
  No sorting: [--model.sort=false]
  No relabelling: [--model.relabel=false]
  Rejects left out: [--model.reject_weight=0, --model.outside_weight=0]
  No referees: [--model.referees=false]
  No history: [--model.momentum=0]
  No doubt: [--model.doubt=0]
  No hardening: [--model.hardened_share=0]
