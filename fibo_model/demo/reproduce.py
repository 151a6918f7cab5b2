"""Train the demo model from nothing: `python -m fibo_model.demo.reproduce FOLDER`. Run it again to resume."""

if __name__ == "__main__":
    from ..cli.reproduce import main

    main()
