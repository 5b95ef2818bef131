"""The runs in tests/fixtures, by their folders there. The archives are never made again."""

UNFINISHED = "graded/unfinished"
CONTENT = {
    "diagnostic": "4e4b9fe82dd90477d9eae87e96e2cb6a2add75b1075948f5342cb5268ccc04a5",
    "text": "457f6eacbf001f367b0e80489c2117fb16b333cb64eaae5555d83bf8686d51f5",
    "reproduced": "662345c1c8c0fce43bf4351409f2ee09a09b9edc7aeb3b208da20de6410cedc7",
    "graded/math": "1cfa8d7ad2d40162a3add6bf035f6b008272b306a531c2bb1c4e32aa1db19f7c",
    "graded/choice": "9bda34542ff68e00796ca4bbba60cc86516f9eaed42c92e938af1e7d183250e4",
    "graded/function": "103923307f989f12c63f597e52aa4c7da24917f44702df984db7c2ee6af83e84",
    "graded/child": "77ca1e2a5834530ef3486fa9f97f9638d060182c34785af8bae21c7ad74eddce",
}


def brought(stored, name):
    """The options of an auditor who holds the run's data, grader and parent."""
    graded = stored / "graded"
    data = ["--data", graded / "train.jsonl", "--data", graded / "test.jsonl"]
    function = [*data, "--grader", f"{graded / 'reward.py'}:score"]
    options = {
        "graded/math": data,
        "graded/choice": ["--data", graded / "choice.jsonl"],
        "graded/function": function,
        "graded/child": [*function, "--parent", graded / "function"],
    }
    return list(map(str, options.get(name, [])))
