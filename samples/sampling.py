"""Top-p sampling: sort, cumulative sum, gather and scatter."""

import workloads

if __name__ == "__main__":
    workloads.run(workloads.sampling, __doc__)
