"""A loop of 64 trips with a conditional in its body."""

import workloads

if __name__ == "__main__":
    workloads.run(workloads.scan_rnn, __doc__)
