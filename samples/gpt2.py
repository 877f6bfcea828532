"""One GPT-2 layer, forward."""

import workloads

if __name__ == "__main__":
    workloads.run(workloads.gpt2_forward, __doc__)
