"""Train plain cross-entropy and Triage on digits with half of their labels wrong."""

import lightning

import lnoise


def main() -> None:
    lightning.seed_everything(1, verbose=False)
    lines = []
    for method in (lnoise.CrossEntropy(network="FastCNN"), lnoise.Triage()):
        trainer = lnoise.Trainer()
        trainer.fit(method, datamodule=lnoise.Digits(noise=lnoise.Symmetric(0.5)))
        results = trainer.results
        lines.append(
            f"{type(method).__name__:<14}test accuracy {results.summary['test_accuracy']:.1%}   {results.folder}"
        )
    print("\nWith 50% of the training labels wrong:", *lines, sep="\n")


if __name__ == "__main__":
    main()
