model:
  class_path: CrossEntropy
