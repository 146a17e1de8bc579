"""Writing, sharing and auditing a workflow from Slack alone."""

HELLO = b"""steps:
  - http: {connection: api, method: POST, path: /rows, json: {id: "{{id}}"}}
"""


def test_a_workflow_is_uploaded_mended_shared_and_downloaded(home, api, office):
    ana, ben, dm = office.ana, office.ben, office.dm(office.ana)
    office.start_bot()
    office.upload(ana, dm, "hello.yaml", HELLO.replace(b"api", b"apo"))
    office.wait_message(dm, "version 1, has 1 error", "Line 2", "Did you mean 'api'")
    office.redeliver()
    office.upload(ana, dm, "hello.yaml", HELLO)
    office.upload(ana, dm, "hello.yaml", b"steps: [")
    office.wait_message(dm, "version 3", "version 2 is the one that runs")
    assert len(office.said(dm)) == 3

    office.answer_to(ben, "run hello id=1", "Ask ana@")
    office.answer_to(ana, f"share hello <@{ben}|ben>", "You shared")
    office.command(ben, office.ops, "run hello id=2")
    api.wait_for(1)
    assert not office.answer_to(ben, "show hello", "http").buttons
    shown = office.answer_to(ana, "show hello", "Version 2", "Version 3 has errors")
    office.click(ana, shown, "Download YAML")
    assert office.wait_file(dm, "hello.yaml") == HELLO

    office.answer_to(ana, f"unshare hello <@{ben}>", "stopped sharing")
    office.answer_to(ben, "run hello id=3", "may not run")
    office.answer_to(ben, "audit", "is for admins")
    office.answer_to(ana, "audit hello", "*save*", "*share*", "*start*", "*unshare*")
    assert len(api.requests) == 1

    for _ in range(8):
        office.answer_to(ana, "delegate hello everyone", "You delegated")
        office.answer_to(ana, "unshare hello <!everyone>", "stopped sharing")
    office.click(ana, office.answer_to(ana, "audit", "Audit log"), "Download the log")
    assert office.wait_file(dm, "audit-log.txt").endswith(b"save  hello  -  version 1, with errors\n")


def test_in_a_channel_only_workflows_get_an_answer_and_it_is_private(home, api, office):
    shared = office.add_channel("partners", shared=True)
    office.start_bot()
    office.upload(office.ana, office.ops, "compose.yaml", b"services: {db: {image: postgres}}")
    office.upload(office.ana, office.ops, "latin.yaml", b"a: \xe9")
    office.upload(office.gus, office.ops, "guest.yaml", HELLO)
    office.upload(office.ben, office.ops, "mine.yaml", HELLO)
    office.upload(office.ana, shared, "hello.yaml", HELLO)
    assert office.wait_message(shared, "is saved").only_for == office.ana
    office.wait_message(office.ops)
    (refusal,) = office.said(office.ops)
    assert refusal.only_for == office.ben and "Only admins and authors" in refusal.words
    assert len(office.said(shared)) == 1
