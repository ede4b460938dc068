ob_system_test(install test_install.py)
ob_system_test(economy test_economy.py)
