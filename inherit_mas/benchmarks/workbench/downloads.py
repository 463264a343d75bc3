"""The benchmark's files, pinned to one commit of its repository."""

from inherit_mas.data import Download

_ORIGIN = "https://raw.githubusercontent.com/olly-styles/WorkBench/42f1b6dc18986f47701ca83de2d63dd4f95c59a0/data"

# The tasks come first, so that an interrupted download lacks a table and cannot pass for fewer domains.
_SHA256 = {
    "processed/queries_and_answers/analytics_queries_and_answers.csv": (
        "aa45a14f2edac0bc8ed6cefd14d21ce677e5ad7fceb584ed8eff3ed61c4859bd"
    ),
    "processed/queries_and_answers/calendar_queries_and_answers.csv": (
        "fefb61e1a78bc2042befdb5703287a398aa4d8e8749bbf8badce8e6dd3ee9185"
    ),
    "processed/queries_and_answers/customer_relationship_manager_queries_and_answers.csv": (
        "20e34dffd61654b0302991a8222b13408a622de86d5d5fac10b7c4ffe5f45a76"
    ),
    "processed/queries_and_answers/email_queries_and_answers.csv": (
        "f260be0ab34983675dbee1c313662e3882464198ac9146e1fa86b1920aa93b86"
    ),
    "processed/queries_and_answers/multi_domain_queries_and_answers.csv": (
        "d04c2bf8c2c286d7fd26336f4d7deeca0ba402b28ed32e888e5c7796f1e50618"
    ),
    "processed/queries_and_answers/project_management_queries_and_answers.csv": (
        "01fe40615b65836e0c2a4ecd21e96b33b5e2ffad70f40f43c72081c37adb8945"
    ),
    "processed/analytics_data.csv": ("9f02ac1311812721fa4d521aaf91e2d3a4320d1409cfd5b43f130ee476cae709"),
    "processed/calendar_events.csv": ("9f029b17eb05e6b837946b50f15b63e59c939a544ba293075d98ac301554d636"),
    "processed/customer_relationship_manager_data.csv": (
        "8632a748512e2c4e1ad7ffa6669efb1ce73bcfe9600f976a99af6e6c46e79297"
    ),
    "processed/emails.csv": ("35c0a3af40acddc9aa48d0289e75cc44785e33abedfa3e48ca3f7b2fb679f4c3"),
    "processed/project_tasks.csv": ("ef4941767aa7ec5c85f481d90d9fc9aef9f7424d972701d2149e0ef55e56b07d"),
    "raw/email_addresses.csv": ("d9227ee1a072e528c3735afea166a56e5d2e88f4c98dc7a0beba035ff0efcc2a"),
}

DOWNLOADS = {
    "workbench": [Download(f"{_ORIGIN}/{path}", f"workbench/{path}", sha256) for path, sha256 in _SHA256.items()]
}
