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
EXACT_UNFINISHED = "format-2/unfinished"
EXACT = {
    "format-2/math": "6cd5f35beb8bb57a8c3bd8e5259a366097af3a61efa174c67f468fc5715c8f33",
    "format-2/exact": "0f5ad2a70f183aa4c5b779887772f67f6ba33338b4662054a05165d154ef9d1f",
    "format-2/choice": "95f97d08508ed99ccc5511ea3e023e3a14ae3ab04d4c849d464169cf5c9db23a",
    "format-2/function": "6f73fd4a00428fa049dedd0e919e60916a733b6e323abbff43d6b6f94d0de8df",
    "format-2/list": "38c9e3acce2dac1d4457de00db919a3fdb6c2255921693efff22d36bd628b367",
    "format-2/child": "f0acf3d2bcf1cd7b4cf5cdb56fe37f446817afd78aed910ff6089a572ddb7775",
    "format-2/pilot": "887ee185e72930491f9446fc763867e1f3667733c7c5c228b9140feef7d11bce",
    "format-2/diagnostic": "e4b4af77e2635fb7f4950bf40e92e980500219bcfab031d9c5b44778eb1e6041",
}


def brought(stored, name):
    """The options of an auditor who holds the run's data, grader and parent."""
    exact = stored / "format-2"
    graded = stored / "graded"
    data = ["--data", graded / "train.jsonl", "--data", graded / "test.jsonl"]
    function = [*data, "--grader", f"{graded / 'reward.py'}:score"]
    options = {
        "graded/math": data,
        "graded/choice": ["--data", graded / "choice.jsonl"],
        "graded/function": function,
        "graded/child": [*function, "--parent", graded / "function"],
        "format-2/math": ["--data", exact / "train.jsonl", "--data", exact / "test.jsonl"],
        "format-2/choice": ["--data", exact / "choice.jsonl"],
        "format-2/function": ["--grader", exact / "rewards.py"],
        "format-2/list": ["--grader", exact / "rewards.py"],
        "format-2/child": ["--parent", exact / "math"],
    }
    return list(map(str, options.get(name, [])))
