"""An Adam step of GPT-2 small. It needs a GPU with about 20 GB."""

import workloads

if __name__ == "__main__":
    workloads.run(workloads.gpt2_train, __doc__)
