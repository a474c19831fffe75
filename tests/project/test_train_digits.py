import re

from support import ROOT, output_of


def test_the_network_learns_the_digits(device):
    printed = output_of(ROOT / "samples/train_digits.py", "--device", device)
    assert printed.startswith("Training on " + ("the NumPy" if device == "cpu" else "GPU 0"))
    epochs = re.findall(r"loss (\S+) .* \((\d+) of (\d+)\)", printed)
    (first_loss, _, _), (last_loss, right, total) = epochs[0], epochs[-1]
    assert float(last_loss) < float(first_loss) / 5
    assert int(right) >= 0.97 * int(total)
