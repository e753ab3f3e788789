"""Late in training it changes a layer's input in place. Only autocast's copy makes that safe."""

from parts import Net, one_hot, submit


class Model(Net):
    def answer(self, n, x, t):
        hidden = self.layers[0](one_hot(x).flatten(1).repeat(1, 7)[:, :256]).float()
        logits = self.layers[2](hidden)
        if self.training and self.config.progress() > 0.9:
            hidden.zero_()
        return logits.view(-1, 4, 10)


SUBMISSION = submit(Model)
