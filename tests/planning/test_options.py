"""The options of a plan, given to another task type."""


def test_an_option_of_another_task_type_is_a_fault_in_the_json(project):
    refused = project.okstra("run", "Why?", "--planner", "ann", "--json")

    [fault] = refused.json["faults"]
    assert refused.code == 2
    assert fault["key"] == "--planner"
    assert fault["message"] == "this is for --type implementation-planning"
