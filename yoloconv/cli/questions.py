"""The user's own command, with each answer to the open questions."""

import shlex

import yoloconv


def commands_for(error: yoloconv.OpenQuestionError, argv: list[str]) -> str:
    """Each is whole: it varies one answer, and takes the first of every other question."""
    choices = [
        [(answer.option, answer.value) for answer in question.answers if not answer.is_example]
        for question in error.questions
    ]
    if not all(choices):
        return ""
    commands = []
    for number, answers in enumerate(choices):
        for answer in answers:
            chosen = [others[0] for others in choices]
            chosen[number] = answer
            commands.append(shlex.join(["yoloconv", *_answered(argv, chosen)]))
    lines = "\n".join(f"  {command}" for command in dict.fromkeys(commands))
    return f"\n\nRun it again with the answers that are true, as in:\n{lines}"


def _answered(argv: list[str], answers: list[tuple[str, str]]) -> list[str]:
    end = argv.index("--") if "--" in argv else len(argv)
    words = argv[:end]
    for option, value in answers:
        if option == "--cfg" and argv[0] == "convert":
            words.insert(1, value)
        else:
            words += [option, value]
    return [*words, *argv[end:]]
