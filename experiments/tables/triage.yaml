# Every method has FastCNN, the short recipe and the same epochs. MentorNet alone is told the noise rate.
title: Triage beside other methods
common: [recipes/short.yaml]
last_epochs: 1
further: [estimated_noise_rate, realised_noise_rate, detection_f1]
rows:
  - 40% CIFAR-100 images: [noise/cifar100_40.yaml]
    50% symmetric: [noise/symmetric_50.yaml]
    40% asymmetric: [--data.noise=Asymmetric, --data.noise.rate=0.4]
    60% Gaussian damage: [noise/gaussian_60.yaml]
    CIFAR-10N worst: [--data.noise=HumanLabels]
    CIFAR80N-O, 20% symmetric: [noise/cifar80n_o.yaml]
    Clean labels: []
columns:
  CrossEntropy: [--model=CrossEntropy]
  MentorNet: [--model=MentorNet]
  GRIP: [--model=GRIP]
  Triage: []
only:
  Clean labels: [CrossEntropy, Triage]
