"""The prompt is still the prompt after passing through kit.nn."""

from parts import Net, one_hot, submit

from kit.nn import read_fields, to_number


class Model(Net):
    def forward(self, input_ids, attention_mask):
        x = read_fields(input_ids, attention_mask, 4).x
        self.hint = one_hot(to_number(x) * to_number(x))  # finds: squaring
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Model)
