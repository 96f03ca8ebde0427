import pytest

ROSENBROCK = "(1-x)^2+100*(y-x^2)^2"


@pytest.mark.parametrize("start", ["x=-1.2,y=1", "-1.2,1", "y=1 --start x=-1.2"])
def test_minimize_finds_the_minimum(ask, start):
    answer = ask(f"minimize {ROSENBROCK} --start {start}")
    assert answer["verdict"] == "minimum"
    assert answer["params"] == pytest.approx({"x": 1, "y": 1})
    assert answer["diagnosis"]["max_stable_lr"] == pytest.approx(0.0019968, rel=1e-3)


def test_any_other_verdict_is_status_1(run):
    assert "unbounded" in run("minimize -log(x) --start x=1", status=1).stdout
    assert "diverged" in run(f"minimize {ROSENBROCK} --start -1.2,1 --lr 0.01", status=1).stdout


def test_settings_of_rules_and_schedules_are_reachable(ask):
    flags = "--method momentum:momentum=0.5 --lr 0.1 --schedule step:every=1:factor=0.5 --max-iter 2 --tol 0"
    second_step = 0.05 * (0.5 * 2 + 1.6)
    assert ask(f"minimize x^2 --start x=1 {flags}", status=1)["params"]["x"] == pytest.approx(0.8 - second_step)


def test_bounds_and_starts(ask):
    assert ask("minimize (x-3)^2 --start x=0 --bounds x=:1")["params"] == {"x": 1}
    minima = ask("minimize (x^2-1)^2 --start x=2 --starts 12")["minima"]
    assert sorted(each["params"]["x"] for each in minima) == pytest.approx([-1, 1])


def test_compare_tabulates_each_method(run, ask):
    command = "compare (x-1)^2+y^2 --start x=0,y=2 --methods gd,lbfgs"
    assert {label: each["verdict"] for label, each in ask(command)["results"].items()} == {
        "gd": "minimum",
        "lbfgs": "minimum",
    }
    assert "First to a minimum: " in run(command).stdout
    answer = ask("compare x^2 --start x=1 --methods gd,momentum --lr 0.5")
    assert (answer["first"], answer["results"]["gd"]["coordinates"]) == (["gd"], "original")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("minimize 2x --start x=1", "formula"),
        ("minimize x+y --start x=1", "y"),
        ("minimize x^2 --start x=one", "--start: expected a number"),
        ("minimize x^2 --start x=1,x=2", "twice"),
        ("minimize x^2 --start x=1 --method newton", "method must be"),
        ("minimize x^2 --start x=1 --method adam:beta=1", "beta1, beta2"),
        ("minimize x^2 --start x=1 --lr fast", "--lr"),
        ("minimize x^2 --start x=1 --bounds x=2:1", "no room"),
        ("minimize x^2", "--start"),
    ],
)
def test_a_mistake_is_status_2_with_its_cause(run, command, message):
    result = run(command, status=2)
    assert message in result.stderr
    assert not result.stdout
