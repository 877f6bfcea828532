"""The gradient of a small convolutional network."""

import workloads

if __name__ == "__main__":
    workloads.run(workloads.convnet, __doc__)
