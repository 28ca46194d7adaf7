"""Reading event files with TensorBoard's own loader, which applies the restart markers."""

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator


def read_series(directory):
    """Return the steps and tensors of each tag, in the order in which TensorBoard plots them."""
    accumulator = EventAccumulator(str(directory)).Reload()
    return {
        tag: [(event.step, event.tensor_proto) for event in accumulator.Tensors(tag)]
        for tag in accumulator.Tags()["tensors"]
    }


def read_steps(directory, tag):
    return [step for step, _ in read_series(directory)[tag]]


def read_values(directory, tag):
    return [tensor.float_val[0] for _, tensor in read_series(directory)[tag]]
