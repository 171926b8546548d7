import pytest
import torch
import transformers

from tests.support import assert_same_weights, toy_trainer

SIZES = {"vocab_size": 30, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
BART = {"vocab_size": 30, "d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "decoder_attention_heads": 2}
BART |= {"encoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "dropout": 0.0}
BERT = SIZES | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
MODELS = {
    "LlamaForCausalLM": SIZES,
    "BertForMaskedLM": BERT,
    "BertForTokenClassification": BERT | {"num_labels": 30},
    "BartForConditionalGeneration": BART,
    "BartForCausalLM": BART,
}


def trainer_for(name, **options):
    torch.manual_seed(0)
    kind, ids = getattr(transformers, name), torch.randint(3, 30, (8, 12))
    model, labels = kind(kind.config_class(**MODELS[name], use_cache=False)), ids.clone()
    labels[:4, :10] = labels[:2] = -100  # so one micro-batch has nothing to count
    data = [{"input_ids": one, "labels": other} for one, other in zip(ids, labels, strict=True)]
    options |= {"dev": data, "target": "labels", "loss": "from_output", "shuffle": False, "device": "cpu"}
    return toy_trainer(model, data, torch.optim.SGD(model.parameters(), 0.1), **options), ids, labels


@pytest.mark.parametrize("name", MODELS)
def test_micro_batches_and_eval_batches_give_the_models_own_mean(name):
    (split, ids, labels), (plain, *_) = trainer_for(name, micro_batch_size=2, eval_batch_size=3), trainer_for(name)
    split.run()
    plain.model(input_ids=ids, labels=labels).loss.backward()
    plain.optimizers[0].step()
    assert_same_weights(split.model, plain.model, 1e-6)
    assert split.observation["dev/loss"] == pytest.approx(plain.model(input_ids=ids, labels=labels).loss.item())


def test_a_run_that_began_by_counting_samples_goes_on_so():
    trainer, ids, labels = trainer_for("LlamaForCausalLM")
    trainer.save_checkpoint("old.pt")
    checkpoint = torch.load("old.pt")
    del checkpoint["resume"]["learner"]["counts_tokens"]
    torch.save(checkpoint, "old.pt")
    trainer.restore_from_checkpoint("old.pt")
    trainer.train_minibatch({"input_ids": ids, "labels": labels})
    assert trainer.totals.terms["loss"]["count"] == 8
