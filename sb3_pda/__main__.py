"""``python -m sb3_pda COMMAND``"""

from sb3_pda.zoo.launcher import main

if __name__ == "__main__":
    main()
