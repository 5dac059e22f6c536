"""Takes a few Muon steps on a public language model, to get real momentum.

Usage: finetune_with_muon.py CHECKPOINT [CODE]

The model is HuggingFaceTB/SmolLM2-135M-Instruct, and the text is Python's language reference.
Muon updates the hidden layers' matrices. It needs PyTorch and transformers.

With CODE, a file from `coeffs fit --emit`, it resumes from CHECKPOINT instead, and takes one step
with the optimizer that the code makes. It fails unless that lowers the batch's loss.
"""

import runpy
import sys
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS, BATCH, CONTEXT = 8, 4, 256


def main(path: str, code: str | None = None) -> None:
    torch.manual_seed(1 if code else 0)
    text = AutoTokenizer.from_pretrained(MODEL)("".join(topics.values()), verbose=False)
    tokens = torch.tensor(text["input_ids"])
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for name, param in model.named_parameters():
        param.requires_grad_(param.ndim == 2 and ".layers." in name)
    params = [param for param in model.parameters() if param.requires_grad]

    def step(optimizer: torch.optim.Optimizer) -> tuple[torch.Tensor, float]:
        starts = torch.randint(len(tokens) - CONTEXT, (BATCH, 1))
        window = tokens[starts + torch.arange(CONTEXT)]
        loss = model(window, labels=window).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return window, loss.item()

    if code is None:
        optimizer = torch.optim.Muon(params, lr=1e-3)
        for _ in range(STEPS):
            print(f"loss {step(optimizer)[1]:.3f}", flush=True)
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
        return

    checkpoint = torch.load(path)
    model.load_state_dict(checkpoint["model"])
    optimizer = runpy.run_path(code, {"params": params})["optimizer"]
    # The momentum alone, since load_state_dict() would bring back the old coefficients.
    optimizer.state.update(zip(params, checkpoint["optimizer"]["state"].values()))
    window, before = step(optimizer)
    with torch.no_grad():
        after = model(window, labels=window).loss.item()
    print(f"one step with {code} took the batch's loss from {before:.3f} to {after:.3f}")
    sys.exit(0 if after < before else 1)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
