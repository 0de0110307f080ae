# The paper's prompt for evaluating pretrained models: keep it exact.
instruction: >-
  Solve the problem through step-by-step reasoning and answer directly with the option letter.
  Think about the reasoning process first and answer the question following this format:
  Answer: \boxed{$LETTER}.
# Ours, for questions without options.
open_instruction: >-
  Solve the problem through step-by-step reasoning and answer directly with a number or an
  expression. Think about the reasoning process first and answer the question following this format:
  Answer: \boxed{$ANSWER}.
# Listed so that it needs no plus. null leaves it to the chat template.
template_options:
  enable_thinking: null
