"""One fusion of cheap ops around an expensive `tan`."""

import workloads

if __name__ == "__main__":
    workloads.run(workloads.planted, __doc__)
