import FATCLI

Program.main()
