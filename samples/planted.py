"""One fusion of cheap ops around a dear `tan`."""

import workloads

if __name__ == "__main__":
    workloads.run(workloads.planted, __doc__)
