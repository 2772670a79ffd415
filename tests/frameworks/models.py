"""Small models for the tests and the benchmark. Each has a `batch(size)` of inputs and class numbers."""

import torch
from torch import nn
from torch.nn import functional


def loss_of(model, inputs, targets):
    return functional.cross_entropy(model(inputs).flatten(0, -2), targets.flatten())


class TransformerBlock(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        packed = self.query_key_value(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        attended = functional.scaled_dot_product_attention(*packed.permute(2, 0, 3, 1, 4), is_causal=True)
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        return x + self.perceptron(x)


class LanguageModel(nn.Module):
    def __init__(self, width, vocabulary, context):
        super().__init__()
        self.context = context
        self.tokens = nn.Embedding(vocabulary, width)
        self.head = nn.Linear(width, vocabulary)

    def batch(self, size):
        text = torch.randint(self.tokens.num_embeddings, (size, self.context + 1))
        return text[:, :-1].contiguous(), text[:, 1:].contiguous()


class GPT(LanguageModel):
    def __init__(self, layers, width, heads=4, vocabulary=256, context=64):
        super().__init__(width, vocabulary, context)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(TransformerBlock(width, heads) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens):
        x = self.tokens(tokens) + self.positions(torch.arange(tokens.shape[1], device=tokens.device))
        return self.head(self.norm(self.blocks(x)))


class LSTM(LanguageModel):
    def __init__(self, layers, width, vocabulary=256, context=16):
        super().__init__(width, vocabulary, context)
        self.recurrence = nn.LSTM(width, width, layers, batch_first=True)

    def forward(self, tokens):
        return self.head(self.recurrence(self.tokens(tokens))[0])


def normalised_convolution(inputs, outputs, size, stride):
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.residual = nn.Sequential(
            normalised_convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            normalised_convolution(outputs, outputs, 3, 1),
        )
        # A block that starts near the identity keeps rounding errors from growing with the depth.
        nn.init.constant_(self.residual[-1][-1].weight, 0.1)
        self.shortcut = nn.Identity() if stride == 1 else normalised_convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return functional.relu(self.residual(x) + self.shortcut(x))


class ResNet18(nn.Sequential):
    """The published network has a width of 64."""

    def __init__(self, width=64, classes=10):
        widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
        super().__init__(
            normalised_convolution(3, width, 7, 2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, padding=1),
            *map(ResidualBlock, widths, widths[1:]),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(widths[-1], classes),
        )
        self.classes = classes

    def batch(self, size):
        return torch.randn(size, 3, 64, 64), torch.randint(self.classes, (size,))
