import pytest

from tests.proof.samples import checked, codes, results

CHILD = """
fsm:
  name: child
  initialState: approve
  input: {{ cents: {{ type: int, min: 1 }} }}
  context: {{ approved: boolean, receipt: {receipt} }}
  states:
    approve:
      requires: [{{ name: approved, from: {{ user: finance }} }}]
      transitions: [{{ toState: pay, guards: [context.approved] }}, {{ toState: end }}]
    pay: {{ requires: [{{ name: receipt, from: {{ tool: pay }} }}], transitions: [{{ toState: end }}] }}
    end: {{ terminal: true }}
  properties: [{claim}]
"""
SURE = "{ type: string, default: none }"


def family(
    folder,
    least=1,
    receipt=SURE,
    more="input: { cents: context.cents }",
    claim="{ endsIn: [end] }",
    own="",
    kept="string",
):
    (folder / "child.yaml").write_text(CHILD.format(receipt=receipt, claim=own))
    body = f"""
        context: {{ cents: {{ type: int, min: {least}, fallback: 1 }}, receipt: {kept}, fee: string }}
        states:
          start:
            requires:
              - {{ name: cents, from: agent }}
              - {{ name: fee, from: {{ tool: pay }} }}
              - {{ name: receipt, from: {{ workflow: child.yaml, {more} }} }}
            transitions: [{{ toState: end }}]
          end: {{ terminal: true }}
        properties: [{claim}]
    """
    return checked(body, folder)


@pytest.mark.parametrize("input", ["{ cents: context.cents }", "\"{'cents': context.cents}\""])
@pytest.mark.parametrize(("least", "result"), [(0, "refuted"), (1, "proved")])
def test_an_agents_value_that_a_child_refuses_is_no_excuse(tmp_path, input, least, result):
    assert results(family(tmp_path, least, more=f"input: {input}")) == [result]


@pytest.mark.parametrize("result", ["", ", result: receipt"])
def test_a_child_that_is_declined_has_no_receipt(tmp_path, result):
    report = family(tmp_path, receipt="string", more="input: { cents: 1 }" + result)
    assert (results(report), codes(report)) == (["unknown"], ["child-result"])
    assert "approve → end" in report.properties[0].message


def test_a_result_that_tests_for_the_field_is_always_there(tmp_path):
    more = """input: { cents: 1 }, result: "has(context.receipt) ? context.receipt : state" """
    report = family(tmp_path, receipt="string", more=more)
    assert (results(report), codes(report)) == (["proved"], [])


def test_a_property_does_not_reach_a_childs_calls(tmp_path):
    once = "{ tool: pay, atMost: 1 }"
    assert codes(family(tmp_path, claim=once)) == ["child-tool"]
    assert codes(family(tmp_path, claim=once, own=once)) == []


def test_a_parents_redaction_does_not_reach_its_childs_journal(tmp_path):
    hidden = "{ type: string, default: none, redact: true }"
    assert codes(family(tmp_path, kept=hidden)) == ["child-redact"]
    assert codes(family(tmp_path, kept=hidden, receipt=hidden)) == []
