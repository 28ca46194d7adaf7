# Each dataset's source, and how its subsets are built. docs/data.md explains each key.
datasets:
  # A custom directory, archive, parquet file or array file needs three lines:
  # mine:
  #   path: ~/photos
  #   size: 32

  cifar10:
    title: CIFAR-10
    reader: cifar10
    public: true
    size: 32
    images: 50_000
    url: https://cave.cs.toronto.edu/kriz/cifar-10-binary.tar.gz
    sha256: c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd
    fetch: always

  celeba:
    title: CelebA
    reader: celeba
    size: 64
    parts: false
    images: 202_599
    url: https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html

  lsun:
    title: LSUN
    reader: lsun
    size: 64
    per_class: 30_000
    parts: false
    images: 9_895_373
    url: http://dl.yf.io/lsun/scenes/

  tiny_imagenet:
    title: tiny-ImageNet
    reader: tiny_imagenet
    size: 128
    parts: false
    images: 100_000
    min_side: 64
    url: http://cs231n.stanford.edu/tiny-imagenet-200.zip
    sha256: 6198c8ae015e2b3e007c7841da39ec069199b9aa3bfa943a462022fe5e43c821

  celebahq256:
    title: CelebA-HQ
    reader: celebahq
    size: 256
    parts: false
    images: 30_000
    url: https://github.com/switchablenorms/CelebAMask-HQ

  celebahq512:
    title: CelebA-HQ
    reader: celebahq
    size: 512
    parts: false
    images: 30_000
    url: https://github.com/switchablenorms/CelebAMask-HQ

  # A small subset with all splits, for quick experiments.
  cifar10_small:
    title: CIFAR-10, 250 images a class
    reader: cifar10
    public: true
    size: 16
    per_class: 250
    images: 50_000
    url: https://cave.cs.toronto.edu/kriz/cifar-10-binary.tar.gz
    sha256: c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd

  # For the small scale and its pilots. Runs train on `training_images` of these images, and are
  # scored against the held-out `reserve`.
  cifar10_reserved:
    title: CIFAR-10
    reader: cifar10
    public: true
    size: 16
    per_class: 1_600
    reserve: 4_000
    parts: false
    images: 50_000
    url: https://cave.cs.toronto.edu/kriz/cifar-10-binary.tar.gz
    sha256: c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd

  # For the follow-up study: the same selection as cifar10_reserved, with another random seed.
  cifar10_redrawn:
    title: CIFAR-10
    reader: cifar10
    public: true
    size: 16
    per_class: 1_600
    reserve: 4_000
    seed: 1
    parts: false
    images: 50_000
    url: https://cave.cs.toronto.edu/kriz/cifar-10-binary.tar.gz
    sha256: c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd

  # The demo's substitute datasets, built from the 6,000 images that ship in the package.
  fashion:
    title: Fashion-MNIST
    reader: fashion_mnist
    public: true
    size: 16

  fashion_tops:
    title: Fashion-MNIST tops
    reader: fashion_mnist
    public: true
    size: 16
    classes: [t-shirt, pullover, coat, shirt]
    parts: false

  fashion_shoes:
    title: Fashion-MNIST shoes
    reader: fashion_mnist
    public: true
    size: 16
    classes: [sandal, sneaker, ankle-boot]
    parts: false

  fashion_others:
    title: Fashion-MNIST trousers, dresses and bags
    reader: fashion_mnist
    public: true
    size: 16
    classes: [trouser, dress, bag]
    parts: false

  fashion20:
    title: Fashion-MNIST
    reader: fashion_mnist
    public: true
    size: 20
    parts: false

  fashion28:
    title: Fashion-MNIST
    reader: fashion_mnist
    public: true
    size: 28
    parts: false
