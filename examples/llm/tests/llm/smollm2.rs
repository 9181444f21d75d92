//! SmolLM2, downloaded by name, against transformers.

use anyhow::Result;
use tile_kernel::Device;
use tile_kernel_llm::Chat;
use tile_kernel_pretrained::Files;

use crate::reference::{Loaded, Reference, assert_below};

const NAME: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[test]
fn its_template_and_tokenizer_give_the_same_prompts() -> Result<()> {
    let chat = Chat::read(&Files::open(NAME, "transformers")?)?;
    for case in Reference::read("smollm2.json")?.cases {
        assert_eq!(chat.ask(None, &case.message)?, case.prompt, "{:?}", case.message);
    }
    Ok(())
}

#[test]
#[ignore = "too slow unoptimised; run `cargo test --release -p tile-kernel-llm -- --ignored`"]
fn its_logits_and_greedy_tokens_are_the_same() -> Result<()> {
    let (model, reference) =
        (Loaded::<f32>::new(&Device::cpu(), NAME, None)?, Reference::read("smollm2.json")?);
    assert_below(model.first_errors(&reference)?, 1e-4, "after each prompt");
    let (long, short) = reference.cases.split_at(1);
    assert_eq!(long[0].answer.len(), 32);
    model.check_answers(&reference, long, 4096)?;
    model.check_answers(&reference, short, 4096)
}
