import json

import pytest
from harness import public_data

from rshd.schemas.config import GradingConfig
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.stages.tasks.graders.grader import Grader, Response, resolve

# The reference, answers that equal it, and answers that do not.
VALUES = [
    ("18", ["18.00", r"\$18", r"18 \text{ eggs}", "x = 18", r"\frac{36}{2}", "9 + 9 = 18", r"\textbf{18}", "018",
            r"\text{18 dollars}", "１８", r"\mathbf{18}"],
     ["-18", "180", "18.000001", "18x", "17, 18", r"18 \text{ or } 19", r"\pm 18", "x > 18", "18!", r"18\pi",
      r"18 \text{ million}", r"18 \text{ or more}", r"x \neq 18", "(18, 18)", "18i", r"\text{not } 18", "1 8"]),
    ("1,000", ["1000", "1{,}000", r"1,\!000", r"1\,000", "10^3", "1e3", r"1 \times 10^{3}"], ["1", "1.000", "1, 0"]),
    ("0.0000001", ["10^{-7}", "1e-7", r"\frac{1}{10^7}"], ["0.0000002", "0", r"2 \times 10^{-7}", "10^{-8}"]),
    (r"\frac{1}{2^{99}}", ["2^{-99}", "1/2^99", r"\left(\frac12\right)^{99}"], [r"\frac{1}{2^{98}}", "1/2^98", "0"]),
    ("2^{100}", ["4^{50}", str(2**100)], ["2^{100}+1", str(2**100 + 1)]),
    (r"\frac{\pi}{10^{40}}", [r"10^{-40}\pi"], [r"\frac{\pi}{10^{41}}", "0"]),
    (r"\frac13", ["1/3", r"\dfrac{2}{6}", "0.333333", r"0.\overline{3}", "⅓"], ["0.33", "0.333334444", "3", "1/0"]),
    (r"1\frac{4}{5}", ["1.8", "9/5", "1 4/5", r"1 \frac45"], [r"\frac45", "14/5"]),
    (r"-\frac{3}{8}", [r"\frac{-3}{8}", "−0.375", r"\frac{3}{-8}"], [r"\frac38"]),
    (r"25\%", ["25", "0.25", r"25 \text{ percent}", r"\frac14"], [r"0.25\%", "2500"]),
    (r"90^\circ", ["90", "90°", r"90^{\circ}", r"90 \text{ degrees}"], ["45", r"90 \text{ radians}x"]),
    (r"5\text{ cm}", ["5", "5 cm", r"5\,\mathrm{cm}", "5 centimetres"], [r"5\text{ km}"]),
    (r"864 \mbox{ inches}^2", ["864", r"864 \text{ square inches}"], ["864^2"]),
    (r"2\sqrt{5}", [r"\sqrt{20}", r"2\sqrt5", "2√5", "4.472136", "2*sqrt(5)", r"\frac{10}{\sqrt5}"], ["4.47", "10"]),
    (r"\sqrt{2}+1", [r"\sqrt{3+2\sqrt2}", r"\frac{1}{\sqrt2-1}"], [r"\sqrt{2}+1+10^{-40}"]),
    ("0", [r"\sin \pi", "-0", r"\sqrt{3+2\sqrt2}-\sqrt2-1"], ["10^{-50}", r"\frac{0}{0}", r"\emptyset"]),
    ("(a+5)(b+2)", ["ab+2a+5b+10", "(b + 2)(a + 5)"], ["(a+2)(b+5)"]),
    ("x^3+3x-6", ["3x + x³ - 6", "f(x) = x^3+3x-6"], ["x^3+3x+6", "y^3+3y-6"]),
    ("|x|", [r"\sqrt{x^2}"], ["x", "-x"]),
    ("2t", ["t+t"], ["2", "2s"]),
    ("3R^2", ["3 R^{2}"], ["3r^2"]),
    (r"\cot x", [r"\frac{\cos x}{\sin x}", r"\cot(x)"], [r"\tan x"]),
    ("6+9i", ["9i + 6", "3(2+3i)", "6 - 9/i"], ["6-9i", "6"]),
    ("x=5", ["5", "x = 5.0", "5 = x"], ["y = 5", "x = 6"]),
    ("y = 2x + 3", ["2x+3", "2x - y + 3 = 0", "y=3+2x"], ["y = 2x - 3", "0 = 0"]),
    ("5x - 7y + 11z + 4 = 0", ["-5x+7y-11z-4=0"], ["0", "5x - 7y + 11z = 0"]),
    ("3, 5, 7", ["7,5,3", r"3, 5 \text{ and } 7", r"\{3,5,7\}", "x=3, x=5, x=7"], ["3, 5", "3,5,7,9", "357", "3,3,5"]),
    ("-2,1", ["1, -2", r"x = 1 \text{ or } x = -2"], ["-2.1", "1", "1, 1"]),
    (r"1 \pm \sqrt{19}", [r"1+\sqrt{19}, 1-\sqrt{19}", r"x = 1\pm\sqrt{19}"], [r"1+\sqrt{19}"]),
    (r"\{1\pm\sqrt{5},-2\}", [r"-2, 1+\sqrt5, 1-\sqrt5", r"-2, 1 \pm \sqrt5"], [r"1\pm\sqrt5"]),
    (r"\left( 3, \frac{\pi}{2} \right)", [r"(3,\pi/2)", r"(r,\theta) = (3, \frac\pi2)"], [r"(\pi/2, 3)", "3"]),
    ("(1,234)", ["(1, 234)"], ["1234", "(234, 1)"]),
    ("(2,4)", ["(2.0, 4)", "2 < x < 4"], ["[2,4]", "(4,2)", "(2,4]", "4, 2"]),
    (r"(2,\infty)", ["x > 2", r"(2, +\infty)", "(2, ∞)"], [r"[2,\infty)", r"x \ge 2"]),
    (r"x \in [-2,7]", ["[-2, 7]", r"-2 \le x \le 7"], ["(-2,7)"]),
    (r"(0,9) \cup (9,36)", [r"(9,36)\cup(0,9)"], ["(0,36)"]),
    (r"x \ge 2", [r"2 \le x", r"[2,\infty)"], ["x > 2", "2"]),
    (r"\begin{pmatrix} 1/5 \\ -18/5 \end{pmatrix}",
     [r"\begin{bmatrix} 0.2 \\ -\frac{18}{5} \end{bmatrix}", "(0.2, -3.6)"],
     [r"\begin{pmatrix} -18/5 \\ 1/5 \end{pmatrix}", "1/5"]),
    (r"(-\infty,2) \cup (3,\infty)", [r"x<2 \text{ or } x>3"], [r"x<2 \text{ or } x \ge 3", "x<2"]),
    ("x<0.0000001", ["x < 10^{-7}"], ["x<0.0000002"]),
    ("1,1,2", ["2,1,1"], ["1,2,2", "1,2"]),
    ("4", [r"4^{\text{th}}", r"x \equiv 4 \pmod{7}", r"\approx 4", r"8\sin 30^\circ"], [r"4 \text{ is wrong}"]),
    ("ab", [r"b \cdot a"], ["a+b"]),
    ("3", [r"\ 3\ ", r"\bm{3}"], ["3 tens", "3 gross"]),
    ("かき", [r"\text{かき}"], ["かぎ"]),
    ("no", [r"\text{No}"], ["on"]),
    ("52_8", ["52_{8}", "52", "(52)_8"], ["52_9", "42"]),
    ("east", [r"\text{East}", "EAST"], ["seat", r"\text{seat}", "east, west", "teas"]),
    (r"\text{Evelyn}", ["Evelyn", r"\textbf{evelyn}"], ["Evenly"]),
    (r"\text{(B)}", ["B", "(B)", r"\text{B}"], ["C", "A, B"]),
    (r"4:30 \text{ p.m.}", [r"\text{4:30 PM}"], [r"4:30 \text{ a.m.}", r"\frac{2}{15}"]),
    ("2024-01-05", ["2024-01-05"], ["2018", "2024-05-01"]),
    (r"\infty", [r"+\infty", "∞"], [r"-\infty", "5"]),
    (r"\log_2 3", [r"\frac{\ln 3}{\ln 2}", r"\log_{2}(3)", r"\frac{\log 3}{\log 2}"], [r"\log_3 2"]),
    ("2", [r"\log 100", r"\log_{10} 100", r"\sqrt[3]{8}", r"\lfloor 2.5 \rfloor", r"\lceil 1.2 \rceil", "|-2|",
     r"\left| -2 \right|", r"\binom{2}{1}", "2!", r"\ln e^2", r"\sqrt[4]{16}", "8^{1/3}", "2.0", "+2",
     r"2\text{ km/h}", r"2~\mathrm{m/s^2}", r"2\,\text{Hz}", r"2 \text{ cm}^{2}", "k=2", r"\theta = 2", "a_1 = 2",
     "f(3) = 2", r"\textbf{2}", r"\mathbf{2}.", r"2^\circ C", r"2\text{ square units}", "£2", r"2\%"], ["2a",
     r"2\theta", "2e", r"2\text{ or }3", "2,3", r"x\neq 2", r"\frac{2}{0}", r"2\sqrt{}", r"2\infty"]),
    ("-2", [r"\sqrt[3]{-8}", "(-8)^{1/3}", r"-\$2", r"\$-2", "−2", "- 2", "2i^2"], []),
    (r"\sin 2x", [r"2\sin x\cos x", r"2\sin(x)\cos(x)", r"\sin(2x)"], [r"\sin x"]),
    ("1", [r"\sin^2 x+\cos^2 x", r"\sin^2\theta + \cos^2\theta", r"e^{2\pi i}", "0!", r"\tan 45^\circ",
     r"\tan\frac{\pi}{4}", r"\sin(90°)", r"100\%", r"\sec^2 x - \tan^2 x", r"0.\overline{9}"], []),
    (r"\frac{\pi}{6}", [r"\arcsin\frac12", r"\sin^{-1}(1/2)", r"\frac16\pi", r"\pi/6", r"\tfrac{\pi}{6}",
     r"\frac{\pi}6", r"\frac\pi6", r"{\pi \over 6}", "0.523599", r"\frac{\pi}{6}\text{ radians}"], ["0.52", "30"]),
    (r"\frac{n(n+1)}{2}", [r"\binom{n+1}{2}", r"\frac{n^2+n}{2}", r"\frac12 n(n+1)", r"{n+1 \choose 2}",
     "0.5n^2+0.5n"], [r"\frac{n(n-1)}{2}"]),
    ("n!", ["n(n-1)!", r"n \cdot (n-1)!"], ["n"]),
    ("2^{2005}-2", ["2(2^{2004}-1)", "-2+2^{2005}"], ["2^{2005}", "2^{2005}-1"]),
    ("2^{n}-1", ["2^n - 1", "-1+2^n"], ["2^{n-1}"]),
    (r"\frac{1}{2}mv^2", [r"\frac{mv^2}{2}", "0.5 m v^2", r"\frac{1}{2} m v^{2}"], ["mv^2"]),
    (r"\pi r^2 h", [r"h\pi r^2", r"\pi h r^2"], [r"\pi r^2"]),
    ("4mn", ["4nm", "4 m n", r"2m\cdot 2n"], ["4", "4m"]),
    ("2k+2", ["2(k+1)", "2+2k"], ["2002"]),
    ("2k", ["k+k", "2 k"], ["2000"]),
    ("12000", ["12k", r"12\text{ thousand}", "12,000", r"12\,000", r"1.2\times10^4", r"1.2 \cdot 10^{4}", "1.2万",
     "12{,}000.00"], []),
    ("125000", ["1,25,000", "125,000"], []),
    ("1234.5", ["1.234,5", "1234,5", r"1\,234,50", "1,234.5", "1234{,}5"], []),
    ("0.125", ["0,125", ".125", r"12.5\%", r"12,5\%", r"\frac18", "1:8"], []),
    ("1,10,100", ["100,10,1", "1, 10, 100"], ["110100"]),
    ("e^{-x}", [r"\frac{1}{e^x}", r"\exp(-x)", r"\mathrm{e}^{-x}"], []),
    (r"\ln 2", [r"\ln(2)", r"-\ln\frac12", r"\frac12\ln 4", "0.693147"], []),
    (r"\frac{\sqrt3}{2}", [r"\frac{\sqrt{3}}2", r"\sqrt{3}/2", r"\sqrt{\frac34}", r"\cos 30^\circ",
     r"\frac{1}{2}\sqrt{3}", "√3/2", "0.866025"], []),
    (r"\frac{3+\sqrt{5}}{2}", [r"\frac32+\frac{\sqrt5}{2}", r"(3+\sqrt5)/2", r"1.5+0.5\sqrt5"], []),
    (r"\frac{-1\pm\sqrt{5}}{2}", [r"\frac{-1+\sqrt5}{2}, \frac{-1-\sqrt5}{2}", r"-\frac12 \pm \frac{\sqrt5}{2}"], []),
    (r"(-\infty,\infty)", [r"\mathbb{R}", r"(-\infty, +\infty)", r"x \in \mathbb{R}"], []),
    (r"(-\infty, 0]", [r"x \le 0", r"x \leq 0", r"0 \geq x", "x<=0", r"\left(-\infty,0\right]"], ["x<0",
     r"[0,\infty)"]),
    (r"\left[ \frac{1}{2}, \frac{4}{3} \right]", ["[0.5, 4/3]", r"\frac12 \le x \le \frac43"], ["(0.5,4/3)"]),
    (r"(-\infty,-1)\cup[2,3)", [r"[2,3) \cup (-\infty,-1)", r"x<-1 \text{ or } 2\le x<3",
     r"x \in (-\infty,-1)\cup[2,3)"], []),
    ("x>2", ["2x>4", "x-2>0", "2<x"], ["-x>-2", "y>2"]),
    ("x^2+y^2=25", ["y^2+x^2-25=0", r"\frac{x^2}{25}+\frac{y^2}{25}=1"], ["x^2+y^2=5", "25"]),
    ("y=-2x", ["2x+y=0", "-2x", "y = -2 x"], ["y=2x"]),
    (r"\begin{pmatrix} -1 & 0 \\ 0 & -1 \end{pmatrix}", [r"\begin{bmatrix}-1&0\\0&-1\end{bmatrix}",
     r"-\begin{pmatrix}1&0\\0&1\end{pmatrix}", r"\left(\begin{array}{cc}-1&0\\0&-1\end{array}\right)",
     r"M = \begin{pmatrix}-1&0\\0&-1\\\end{pmatrix}", r"\left[\begin{matrix}-1&0\\0&-1\end{matrix}\right]"],
     ["(-1,0,0,-1)"]),
    (r"\begin{pmatrix} 16/49 \\ 48/49 \\ 24/49 \end{pmatrix}", [r"\frac{8}{49}\begin{pmatrix}2\\6\\3\end{pmatrix}",
     r"\begin{pmatrix} \dfrac{16}{49} \\[6pt] \dfrac{48}{49} \\[6pt] \dfrac{24}{49} \end{pmatrix}",
     r"\langle 16/49, 48/49, 24/49\rangle"], []),
    ("(1,2),(3,4)", ["(3,4),(1,2)", r"\{(1,2),(3,4)\}", r"(1, 2) \text{ and } (3, 4)"], ["(1,2)", "(2,1),(4,3)"]),
    ("(1,2)", ["x=1, y=2", "(x,y)=(1,2)", "(1;2)"], ["(1,2,3)", r"\{1,2,3\}"]),
    (r"\emptyset", [r"\varnothing", "∅"], ["0"]),
    (r"\text{no solution}", [r"\text{No solution}", "no solution"], [r"\text{one solution}"]),
    (r"\text{New York}", ["New York"], ["New Jersey"]),
    (r"\text{First World War}", [], ["First Crusade"]),
    (r"x\text{-axis}", [r"\text{x-axis}"], [r"y\text{-axis}"]),
    ("3:4", ["3 : 4", r"\frac34"], ["4:3"]),
    ("1:2:3", ["1 : 2 : 3"], ["1:3:2"]),
    ("a_{n+1}", ["a_{n + 1}"], ["a_n"]),
    (r"\alpha+\beta", [r"\beta+\alpha", "α+β"], [r"\alpha"]),
    ("1A_{16}", ["1A"], ["1B"]),
    ("204_5", ["204_{5}", r"204_{\text{five}}", "204"], []),
    (r"30^\circ, 60^\circ", ["60, 30", r"60^\circ \text{ and } 30^\circ"], []),
    (r"\$18.90", ["18.9", r"18.90\text{ dollars}"], []),
    (r"137 \frac{1}{2}", ["137.5", r"\frac{275}{2}", r"137\tfrac12", "137½", r"137\dfrac{1}{2}^\circ"], []),
    ("1+274i", ["274i+1", r"1 + 274\mathrm{i}", "1+274 i"], []),
    (r"\frac{a}{b}", ["a/b", r"\frac ab", "ab^{-1}"], []),
    ("x^{2/3}", [r"\sqrt[3]{x^2}"], []),
    ("|x-y|", ["|y-x|"], ["x-y"]),
    (r"\sqrt{x+1}", [], [r"\sqrt{x}+1"]),
    (r"\sum_{k=1}^n k", [r"\sum_{k=1}^{n} k"], []),
    (r"\frac{x}{\ln x}+C", [r"C+\frac{x}{\ln(x)}"], []),
    (r"9\pi", [r"9\pi\text{ cm}^2", r"9 \pi \, \text{units}^2", "9π", "28.2743", r"9\pi \approx 28.27", "9*pi"], []),
    ("5", [r"5\text{ m}", "5 m", "5 apples", r"5\text{th}", "5th", "5个", "5 яблок", r"\text{five}",
     r"5 \text{ (approx)}", r"\text{(C) } 5", r"5\ \text{miles per hour}", "٥", "५", r"5\text{ ft.}", "101_2"],
     ["5 dozen", "5 sevenths", "5m", "5_9x", "5万", r"5\text{ halves}", r"5 \text{ squared}"]),
    (r"\overline{AB}", [], [r"\overline{CD}"]),
    (r"\text{A}", ["A", "(A)"], ["B"]),
    ("x", [], ["X", "y"]),
    (r"3\sqrt[3]{2}", [r"\sqrt[3]{54}", r"3\cdot2^{1/3}"], []),
    (r"\frac{2}{3}", [r"0.\dot{6}", "0.6666667", r"66.6667\%", r"66\frac23\%", r"0.\bar6", r"0.666666\ldots",
     r"2\div3"], []),
    ("6", [r"2\times3", "2 x 3", "(2)(3)", "2(3)", "3!", r"\binom42", "C(4,2)", r"\dbinom{4}{2}", r"\sqrt4\,3"], []),
    (r"\cosh x", [r"\frac{e^x+e^{-x}}{2}"], []),
    ("[0,1]", [r"\left[0,\,1\right]", r"0\leq x\leq 1", r"\lbrack 0,1\rbrack"], []),
    (r"\{x \mid x>2\}", [r"\{x|x>2\}", r"(2,\infty)"], []),
    ("10^{100}", ["100^{50}"], ["10^{100}+1"]),
    ("2023^{2023}", [r"2023 \cdot 2023^{2022}"], []),
    ("10^{10^{10}}", ["10^{10^{ 10 }}"], []),
    ("x^2", ["x^{2}", r"x \cdot x", "x**2", "xx"], []),
]  # fmt: skip


@pytest.mark.parametrize(("gold", "same", "different"), VALUES, ids=[row[0] for row in VALUES])
def test_values_are_compared(mark, gold, same, different):
    expected = dict.fromkeys([gold, *same], "pass") | dict.fromkeys(different, "fail")
    assert {text: mark("math", gold, f"So it is $\\boxed{{{text}}}$.") for text in expected} == expected


FIVE = [
    "5",
    "So she has 5 apples left.",
    "2 + 3 = 5",
    "Of 8, 3 are gone.\n#### 5",
    "8 - 3 = <<8-3=5>>5\nA: 5",
    "The answer is 5. That took 2 steps.",
    "**Answer:** 5 apples for 2 people",
    "**Final Answer: 5**",
    "The answer is **5**.",
    "The answer is 2 + 3 = 5 apples.",
    "The answer is 2 apples + 3 apples = 5 apples.",
    "The final answer is $5$. I hope it is correct.",
    "Final answer:\n\\[\n5\n\\]",
    "<answer>5</answer> 7",
    "It costs $3 and $2, so he pays $5.",
    "The answer is 5, not 3.",
    "It is 5, not 3.",
    "The answer is 3. Wait, I dropped a 2, so it is 5.",
    "The answer is 5. Wait, let me check: 5 + 3 = 8. Yes.",
    "The answer is 5 (since 3 + 2 = 5).",
    r"\boxed{3}. Wait, that is wrong: \boxed{5}",
    r"\boxed{3}, no, \boxed{5}",
    "First I get \\boxed{3}.\n\nAdding the other two gives \\boxed{5}.",
    r"\boxed{3}. Actually, the answer is 5.",
    r"\boxed{5} or \boxed{5.0}",
    r"\boxed{\boxed{5}}",
    r"$\boxed 5$",
    r"\boxed{5}. We check our answer: $5 + 3 = 8$, so the answer is correct.",
    "\\boxed{5}\n#### 2. Verification\nIt holds for 7.",
    r"\boxed{5}. I put it in \boxed{} as asked.",
    "The answer is 5. A common wrong answer is 3.",
    "Answer: 5\nIf none had been sold, the answer would be 8.",
    "He owns 5 t-shirts.",
    "It is 5!",
    "It takes 5 moles of CO2",
    "What is left:\n- 5 apples",
    "So she has 5 apples, one for each friend.",
]
NOT_FIVE = [
    "She had 5 and gave some away, so the number left is 5 - 44 =",
    "",
    "I do not know.",
    "15",
    "It is -5.",
    "It is 2.5",
    "It is 3/5",
    "It is 2^5",
    "It is 5x",
    "The answer is not 5.",
    "The answer is 5 or 6.",
    "The answer is 4, 5, or 6.",
    "The answer is either 4 or 5",
    "The answer is 5 apples or 6 apples.",
    "The answer is 5. Or maybe 6.",
    "The answer is 4. The answer is 5. The answer is 6.",
    "The answer is 4 or the answer is 5.",
    "It could be 3, 4 or 5.",
    "The candidates are 3, 4, 5",
    "1 2 3 4 5",
    "Possible values:\n- 3\n- 4\n- 5",
    "Answer:\n- 5\n- 4",
    "#### 5 6 7",
    r"\boxed{5}. Wait, that is wrong: \boxed{3}",
    r"\boxed{5}. The answer is 3.",
    r"\boxed{5}. The answer is 3 apples.",
    r"\boxed{3} or \boxed{5}",
    r"\boxed{3}\boxed{4}\boxed{5}",
    r"$\boxed{3}$, $\boxed{4}$ and $\boxed{5}$",
    "1. \\boxed{3}\n2. \\boxed{5}",
    r"It is \boxed{3}, though it could also be \boxed{5}.",
    r"\boxed{3} and then 5",
    r"\boxed{5} or 6",
    r"The total is \boxed{5",
    r"The total is \boxed{\frac{3}{5}",
]


@pytest.mark.parametrize("response", FIVE)
def test_the_final_answer_is_found(mark, response):
    assert mark("math", "5", response) == "pass"


@pytest.mark.parametrize("response", NOT_FIVE)
def test_other_numbers_and_hedges_are_wrong(mark, response):
    assert mark("math", "5", response) == "fail"


@pytest.mark.parametrize(
    ("gold", "response", "expected"),
    [
        ("1,-2", r"The roots are $\boxed{-2}$ and $\boxed{1}$.", "pass"),
        ("1,-2", r"One root is \boxed{-2}. Dividing it out leaves the other, \boxed{1}.", "pass"),
        ("1,-2", "The answer is 1 and -2.", "pass"),
        ("x^2+1", "The answer is x^2 + 1.", "pass"),
        (r"\frac{1}{2}", r"So the probability is $\frac{2}{4}$.", "pass"),
        (r"\frac{1}{2}", "So the probability is 1/2.", "pass"),
        ("(1, 2)", "The answer is (1, 2) in the plane.", "pass"),
        ("(1, 2)", "So the point is (1, 2).", "pass"),
        ("1250", "She earns $1,250.00 in all.", "pass"),
        ("2000000", "That makes 2 million people.", "pass"),
        ("east", "The answer is east.", "pass"),
        ("east", "The answer is seat.", "fail"),
        ("1/2^99", "The answer is 1/2^98", "fail"),
        ("[2,4)", "[2, 4)", "pass"),
        ("-1/3", "答案是负3分之1。", "pass"),
        ("1/1024", r"\boxed{0.000976563}", "fail"),
        ("0.333333", r"\boxed{1/3}", "pass"),
        ("0.33", r"\boxed{1/3} \approx \boxed{0.33}", "pass"),
        ("x+1", r"\boxed{x}. Oops, the answer is x + 1.", "pass"),
        ("x+1", r"\boxed{x+1}. So the answer is a polynomial of degree 1.", "pass"),
        ("99", "\\boxed{" + "+".join(["1"] * 99) + "+0+0+0}", "pass"),
    ],
)
def test_answers_outside_a_single_box(mark, gold, response, expected):
    assert mark("math", gold, response) == expected


@pytest.mark.parametrize(
    "huge", ["9^{9^{9^9}}", "(10^{9})!", "x^{999!}", "2^{2^{2^{2^{2^2}}}}", "x^" * 400 + "x", "{x=" * 90 + "}" * 90]
)
def test_a_huge_value_is_wrong_and_no_timeout(mark, huge):
    assert mark("math", "5", f"\\boxed{{{huge}}}") == "fail"


@pytest.mark.parametrize(
    ("prompt", "gold", "response", "expected"),
    [
        ("How many eggs?", "60", "She buys 5 dozen eggs.", "pass"),
        ("How many eggs?", "5", "She buys $5$ dozen eggs.", "fail"),
        ("How many?", "2500000", "About $2.5$ million live there.", "pass"),
        ("How many dozen eggs?", "5", "She buys 5 dozen eggs.", "pass"),
        ("How much, in millions of dollars?", "2.5", r"\boxed{2.5 \text{ million}}", "pass"),
        ("How many quarters has she?", "12", "The answer is 12 quarters.", "pass"),
        ("What share?", "3", "It is 3 sevenths of the cake.", "fail"),
        ("What share?", "3/7", "It is 3 sevenths of the cake.", "pass"),
        ("Write 5 in base two.", "101", r"\boxed{101_2}", "pass"),
        ("Write 64 in octal.", "100", "So it is $100_{8}$.", "pass"),
        ("How many?", "101", "So it is 101_2.", "fail"),
        ("How many?", "101", "So it is 101₂.", "fail"),
        ("How long?", "3.5", "Es sind 3,5 Meter.", "pass"),
        ("How long?", "5", "Es sind 3,5 Meter.", "fail"),
        ("How long?", "-0.25", "Ответ: -0,25", "pass"),
        ("Which day?", "12", "It falls on the 12th day.", "pass"),
    ],
)
def test_what_follows_a_number_may_change_it(mark, prompt, gold, response, expected):
    assert mark("math", gold, response, prompt) == expected


@pytest.mark.parametrize(
    "frame",
    ["一共有{}本书。", "答えは{}個です。", "정답은 {}개입니다.", "Всего {} книг.", "الجواب هو {} كتابا",
     "Είναι {} βιβλία.", "उत्तर {} है।", "Còn {} quả.", "先算3+4=7，所以是{}。", "Answer: {}个",
     r"\boxed{{{}\text{{个}}}}"],
)  # fmt: skip
def test_a_number_is_read_in_text_of_any_script(mark, frame):
    right, wrong = ["36", "３６", "٣٦", "३६"], ["360", "3.6", "-36", "36万"]
    assert [mark("math", "36", frame.format(one)) for one in right + wrong] == ["pass"] * 4 + ["fail"] * 4


@pytest.mark.parametrize(
    "options",
    [
        r"$\textbf{(A)}\ 4 \qquad \textbf{(B)}\ 2\sqrt{2} \qquad \textbf{(C)}\ 8$",
        r"$\text{(A) } 4 \quad \text{(B) } 2\sqrt{2} \quad \text{(C) } 8$",
        r"(A) $4$ (B) $2\sqrt{2}$ (C) $8$",
        "\nA. 4\nB. 2\\sqrt{2}\nC. 8",
    ],
)
@pytest.mark.parametrize("gold", ["B", r"2\sqrt{2}", r"\textbf{(B)}\ 2\sqrt{2}"])
def test_an_option_is_given_by_letter_or_value_or_both(mark, options, gold):
    right = ["B", r"\textbf{(B)}", r"\sqrt{8}", r"\textbf{(B) } 2\sqrt2", r"\text{(B)}\ \sqrt{8}"]
    wrong = ["A", "8", r"\textbf{(A) } 2\sqrt{2}", r"\textbf{(B) } 8", "A, B"]
    marks = [mark("math", gold, f"\\boxed{{{one}}}", f"How long? {options}") for one in right + wrong]
    assert marks == ["pass"] * 5 + ["fail"] * 5


def problems(*answers):
    return [Problem(prompt="?", answer=answer) for answer in answers]


def test_a_gold_that_rejects_itself_is_refused_by_row(pool):
    with pytest.raises(Refused, match="row 3: the math grader"):
        Grader("math", GradingConfig(), pool).check(problems("1", r"\sqrt2", r"\frac{1}{2"))


@pytest.mark.parametrize("threshold", [0.0, 1.5])
def test_a_threshold_that_marks_everything_alike_is_refused(pool, threshold):
    with pytest.raises(Refused, match="threshold"):
        Grader("math", GradingConfig(threshold=threshold), pool).check(problems("1"))


def test_auto_follows_the_answers():
    assert resolve("auto", problems("1", r"\frac12", "east")) == "math"
    assert resolve("auto", problems("Paris", "Apollo 11", "Rome")) == "exact"
    assert resolve("auto", problems("3 1 4", "2 7 1")) == "exact"
    assert resolve("auto", [Problem(prompt="Which?\nA. 1\nB. 2", answer="B")]) == "choice"
    with pytest.raises(Refused, match="'maths' is unknown"):
        resolve("maths", [])


@pytest.mark.parametrize(
    ("file", "column", "least"), [("graded_responses", "response", 0.998), ("math500_part", "solution", 1)]
)
def test_agreement_with_published_labels(pool, file, column, least):
    rows = [json.loads(line) for line in public_data(f"{file}.jsonl").read_bytes().splitlines()]
    golds = problems(*(row["answer"] for row in rows))
    grader = Grader("math", GradingConfig(), pool)
    grader.check(golds)
    grades = grader.grade([(gold, [Response(row[column])]) for gold, row in zip(golds, rows, strict=True)])
    agreed = sum(one.passed == row.get("correct", True) for row, (one,) in zip(rows, grades, strict=True))
    assert agreed >= least * len(rows)
