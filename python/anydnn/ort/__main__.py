from anydnn.ort._tuning import main

if __name__ == "__main__":
    main()
